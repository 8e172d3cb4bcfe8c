"""Every stated limit. docs/limits.md gives the reasons."""

NETWORK_FILE_BYTES = 4 * 2**20
CSV_BYTES = 64 * 2**20
NAME_CHARACTERS = 64
AGENTS = 10_000
LINKS = 5_000_000
STATES = 2_000
COEFFICIENTS = 20_000_000  # rows times states, over all distinct `observes`
SHORTEST_PERIOD_S = 0.001
BROKERS = 8  # for one agent

MAGNITUDE = 1e100  # of any number in a file, a reading or a message
FRAME_BYTES = 2**20
PACKET_BYTES = FRAME_BYTES + 1024  # for brokers: a frame and its topic
FRAMES_PER_PERIOD = 4  # from one sender on one topic, by their stamps
FORGERIES_PER_PERIOD = 8  # signature checks wasted on a sender whose tags work
TAGGED_LISTENERS = 64
