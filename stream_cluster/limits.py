"""The stated limits. Past one of them the refusal is quick and names it."""

MIB = 1 << 20

MAX_FEATURES = 4096
MAX_CLUSTERS = 4096
MAX_MODEL_BYTES = 64 * MIB
MAX_GROUPS = 10_000
MAX_GROUPS_BYTES = 256 * MIB  # Of all groups' models, beside the shared one. From half of it on, no group is added.
MAX_STORED_BYTES = MAX_MODEL_BYTES + MAX_GROUPS_BYTES
MAX_MEMORY_BYTES = MIB  # Of a model, for its remembered clusters, and again for its anchors.
MAX_NESTING = 32
MAX_EXPANDED_BATCH_BYTES = 64 * MIB
MAX_RETRIED_BATCH_BYTES = 1024 * MIB  # `dead-letters retry` holds nothing else, so it can open a larger one.
MAX_TEXT_CHARACTERS = 1000  # The rest of a text is not read.
