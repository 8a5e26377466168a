"""CVAT as a host of the loop. docs/cvat.md has the rules that keep people's work safe."""
