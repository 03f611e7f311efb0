"""Sizes past which input is refused. All are far above real use."""

MAX_JOINTS = 1024
MAX_DEPTH = 256  # Joints in one chain from the root.
MAX_FILE_BYTES = 512 * 2**20  # A file on disk, and any array in it once inflated.
MAX_FRAMES = 2_000_000  # In one clip, also after resampling.
MAX_FPS = 10_000.0
MAX_HORIZON = 10_000  # Frames in one forecast, and in one seed.
MAX_JOINT_FRAMES = MAX_FILE_BYTES // 24  # Frames times joints in one clip: its rotations fit in MAX_FILE_BYTES.
MAX_ARRAYS = 16_384  # In an npz file, and channels in a glTF animation.
MAX_JSON_BYTES = 128 * 2**20  # Parsed, it takes many times as much.
MAX_LINE_CHARS = 2**20
MAX_MAGNITUDE = 1e12  # Of an angle or a position.
MAX_MODEL_BYTES = 2 * 2**30  # A .keras file once inflated.
