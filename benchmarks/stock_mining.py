"""The paper's key-frame pipeline on stock parts, or with `decode` nothing but decoding: processes to time beside."""

import sys

import av


def main() -> None:
    video, weights = sys.argv[1:]
    with av.open(video) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_type = "AUTO"
        if weights == "decode":
            print(sum(1 for _ in container.decode(stream)))
            return
        from itertools import islice, pairwise

        import cv2

        from salv.selectors.motion import flow_regions
        from salv.workflows.mining.published import missed

        from ultralytics import YOLO  # isort: skip - SALV's switches against telemetry come first

        # Ultralytics turns OpenCV's threads off, which would be unfair to the flow.
        cv2.setNumThreads(-1)
        model, kept = YOLO(weights), 0
        frames = islice(container.decode(stream), 0, None, round(float(stream.average_rate or 1)))
        for earlier, pixels in pairwise(frame.to_ndarray(format="bgr24").view("uint8") for frame in frames):
            boxes = model.predict(pixels, verbose=False)[0].boxes.xyxyn.numpy()
            kept += bool(len(missed(flow_regions(pixels, earlier), boxes)))
        print(kept)


if __name__ == "__main__":
    main()
