"""Small generated BVH files, and their world positions worked out with SciPy alone."""

import dataclasses

import numpy as np
from scipy.spatial.transform import Rotation

XYZ = "Xposition Yposition Zposition"
ZXY = "Zrotation Xrotation Yrotation"

# Name, parent, offset and channels, depth first.
BIPED = (
    ("Hips", -1, (0, 0, 0), f"{XYZ} {ZXY}"),
    ("Spine", 0, (0, 30, 0), ZXY),
    ("Head", 1, (0, 30, 2), "Xrotation Yrotation Zrotation"),
    ("LeftUpLeg", 0, (10, 0, 0), "Zrotation Yrotation Xrotation"),
    ("LeftLeg", 3, (0, -45, 0), "Yrotation Xrotation Zrotation"),
    ("RightUpLeg", 0, (-10, 0, 0), "Xrotation Zrotation Yrotation"),
    ("RightLeg", 5, (0, -45, 0), "Yrotation Zrotation Xrotation"),
)
ODD = (
    ("rig:the hips", -1, (1, 2, 3), "Yrotation Zposition Xrotation Xposition Zrotation Yposition"),
    ("Bone", 0, (0, 9, 0), ""),
    ("Bone", 1, (0, 9, 1), f"{XYZ} {ZXY}"),
    ("Bone", 0, (4, 0, 0), "Xrotation"),
    ("épaule", 3, (4, 1, 0), XYZ),
    ("Bone", 0, (-4, 0, 0), "Yposition Zrotation Yrotation"),
)
STATIC_ROOT = (("World", -1, (0, 0, 0), f"{XYZ} {ZXY}"), *((n, p + 1, o, c) for n, p, o, c in BIPED))


@dataclasses.dataclass
class Take:
    """A rig and `values[joint][channel]`, each an array over frames."""

    rig: tuple
    values: list
    fps: float

    def text(self):
        def block(joint):
            name, parent, offset, channels = self.rig[joint]
            children = [line for child, row in enumerate(self.rig) if row[1] == joint for line in block(child)]
            tip = ["End Site", "{", "\tOFFSET {} {} {}".format(*offset), "}"]
            body = ["OFFSET {} {} {}".format(*offset), f"CHANNELS {len(channels.split())} {channels}"]
            body += children or tip
            return [f"{'ROOT' if parent < 0 else 'JOINT'} {name}", "{", *(f"\t{line}" for line in body), "}"]

        rows = [" ".join(f"{value:.6f}" for value in row) for row in self.table()]
        header = ["HIERARCHY", *block(0), "MOTION", f"Frames: {len(rows)}", f"Frame Time: {1 / self.fps:.6f}"]
        return "\n".join([*header, *rows, ""])

    def table(self):
        return np.column_stack([column for joint in self.values for column in joint.values()])

    def write(self, path):
        path.write_text(self.text(), encoding="utf-8")
        return path

    def positions(self):
        frames, turns, places = len(self.table()), [], []
        for (_, parent, offset, _), values in zip(self.rig, self.values):
            turn, place = Rotation.identity(frames), np.tile(np.array(offset, float), (frames, 1))
            for channel, column in values.items():
                if channel.endswith("position"):
                    place[:, "XYZ".index(channel[0])] = column
                else:
                    turn = turn * Rotation.from_euler(channel[0], column[:, None], degrees=True)
            turns.append(turn if parent < 0 else turns[parent] * turn)
            places.append(place if parent < 0 else places[parent] + turns[parent].apply(place))
        return np.stack(places, axis=1)


def take(rig=BIPED, frames=30, fps=30, swing=25, seed=0):
    """Every channel sways, and "Hips" walks along z at 100 units a second. "World" stands still."""
    random, seconds = np.random.default_rng(seed), np.arange(frames) / fps
    values = []
    for name, _, offset, channels in rig:
        columns = {}
        for channel in channels.split():
            sway = np.sin(random.uniform(1, 4) * seconds + random.uniform(0, 6)) * (name != "World")
            columns[channel] = offset["XYZ".index(channel[0])] + sway if "position" in channel else swing * sway
        if name == "Hips":
            columns.update(Xposition=0 * seconds, Yposition=90 + 0 * seconds, Zposition=100 * seconds)
        values.append(columns)
    return Take(rig, values, fps)


def rows(path):
    """The numbers below a BVH file's header."""
    return np.loadtxt(path.read_text(encoding="utf-8").split("Frame Time:")[1].splitlines()[1:], ndmin=2)
