"""Every number that tunes the refit policy, and why it is what it is."""

# Standard errors that a test must reach. Tests are repeated every second for months, so the usual 2 would not do.
SIGNIFICANCE = 4.0
# The share by which a model must lower the loss to be worth a version. Less than this is a fit's own noise.
LEAST_GAIN = 0.01
# More on top of that, for the share of events whose id changes: to move 1% of them, the loss must fall by 1%.
ID_PRICE = 1.0
# A row this many outlier radii out pulls no centre, and costs the same however far it is.
FAR = 2.0
# A rate has changed when it has risen or fallen by this factor. Real streams wander by half of that.
FACTOR = 4.0
# No rate of outliers below this is taken for the usual one, so that a few in a row raise no alarm.
RAREST = 0.002
# How long outliers must keep coming to be a change and not a burst, in seconds.
PATIENCE = 2.0

# Ashman's D: the gap between two groups over their pooled deviation. The halves of one bell score 2.7 ...
ONE_BELL = 3.0
# ... and those of an even spread 3.5, so past this there is a gap between them.
APART = 3.8

# The fewest rows that tell where a cluster is.
FEWEST_MEMBERS = 10
# With this many rows for each cluster, more would move the centres by about LEAST_GAIN.
ENOUGH_MEMBERS = 100
# The stretch that stands for the stream as it is now: enough rows to see a difference of LEAST_GAIN.
RECENT_ROWS = 1000
# The most rows that a routine refit looks at, unless its clusters need more. It holds 30 of a cluster of 0.2%.
JUDGED_ROWS = 16_384
# The tracker's half-lives, in rows: from the quickest drift that can be followed to no drift at all.
HALF_LIVES = tuple(25 * 2**rung for rung in range(12))
# The places in which one refit looks for a newcomer.
PROPOSALS = 8
# A search for other clusters costs as much as a fit, so of the refits that find nothing, one in this many searches.
SEARCH_EVERY = 4

# The share of a table's keys that is worth a refit when they change, and a version when a fit moves them.
TABLE_CHANGE = 0.02
# The share of the SSE by which two fits of one table differ merely by where they stopped.
TABLE_GAIN = 0.0003

# The most numbers in a window: a fit of these takes well under 1 GB.
WINDOW_NUMBERS = 1 << 24
# The first and the longest wait after a refit that failed, in seconds.
RETRY_SECONDS = (5, 300)
