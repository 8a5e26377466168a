"""Working Label Studio's pages with the mouse."""


def open_queue(page, project):
    page.goto(f"/projects/{project.id}/data")
    page.get_by_text("Label All Tasks").click()


def drag(page, start, end, area=None):
    """Take points as shares of the image."""
    image = area or page.locator("canvas").first.bounding_box()
    for step, (x, y) in enumerate([start, end]):
        page.mouse.move(image["x"] + x * image["width"], image["y"] + y * image["height"], steps=8)
        page.mouse.up() if step else page.mouse.down()
    page.wait_for_timeout(500)
