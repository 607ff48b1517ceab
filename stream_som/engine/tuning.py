"""The tuned numbers of the learner: what each means, and why it has its value.

They were chosen on seven real sites and five planted ones together. "The figures" below are the
foresights in `docs/performance.md`, which also says what each rule is worth.
"""

# What a page is about

GUESS_VIEWS = 1.5
"""A page's guess counts as so many lessons. At 16, numbered pages never found their topics."""

GUESS_TRUST = 2.0
"""It counts so much more for each unit of its chi-squared. At 0, a day's stories became topics."""

FEATURE_VIEWS = 4.0
"""A folder or word starts from its parent's mix, which counts as so many lessons."""

YOUNG_VIEWS = 40.0
"""A page teaches its folders and words for so many lessons. 20 to 100 give the same figures."""

TOPIC_MEMORY, SEQUEL_MEMORY = 300.0, 1000.0
"""Past so many lessons, a node's counts fade, so that it can change."""

SEQUEL_DOUBT = 10.0
"""A page's topics' usual sequels count as so many of its own. Both 4 and 30 did worse."""

CONTEXT_VIEWS, CONTEXT_FADE = 6, 0.6
"""A lesson pairs a page with so many earlier ones, each counting so much of the one after it."""

OPENNESS = 0.001
"""Every page keeps this much of every topic, so that it can still move there."""

WELL_KNOWN_VIEWS, WELL_KNOWN_EVERY = 60.0, 4
"""In a settled model, two pages with so many lessons share only one lesson in so many."""

BALANCE_VIEWS = 1000.0
"""Topics are kept evenly used over about so many lessons. With no balance they collapse."""

BALANCE_LIMIT, LOOSE_BALANCE_LIMIT = 5.0, 1.5
"""Balance pushes no harder past this ratio to a topic's due. A fit collapsed at 2, but once a
flash crowd has its topic, anything over 1.5 spread it over the others."""

MOVES_MEMORY = 6000
"""So many moves from topic to topic are remembered: about six for each pair."""

# Fitting

SEEDS = 300
"""So many of the busiest nodes seed the topics. 1,000 gave the same figures, far more slowly."""

SWEEPS, SWEEP_CARRY = 6, 0.3
"""The histories are read so many times, keeping so much of the last time. Two sweeps did worse."""

NEWCOMER_SWEEPS = 12
"""A fit for a new audience has uneven topics, which settle more slowly. At 6, it retired ids."""

LAST_FIT_VIEWS = 30_000
"""A model is fitted at each doubling up to this age. A fit at 50,000 only retired more ids."""

NEW_VIEWS, USUAL_VIEWS = 20_000, 100_000
"""A node is new for so many views. The usual share of its readers is measured over so many."""

NEW_SHARE, NEW_JUMP = 0.02, 4.0
"""A new audience is this share above so many times the usual. At 2 times, news days passed for
one."""

NEWEST_VISITORS = 1500
"""A fit always sees so many of the latest visitors, among whom a new audience is."""

# What a visitor will read

OWN_TOPICS = 0.2
"""So much of an outlook is the pages' own topics. At 0, the news site's vectors were too alike."""

FADES, LASTING = (0.4, 0.9), (0.8, 0.88)
"""The fade of a history runs between these as the measure of habit runs between those. Real sites
measured 0.5 to 0.8 and did best at 0.4. Planted ones, where all views say as much, are over 0.9."""

REGULAR_VIEWS = 50
"""By so many views, a visitor's history fades at the slowest rate. 30 to 60 did about as well."""

NAVIGATION_WEIGHT = 0.1
"""So much does a navigation page count, in a history that has other pages."""

MARGIN_STEP = 0.002
"""The margin falls by this share at each view. Ten thousand views are enough for it to settle."""

# The map and its patches

MEMORY_DAYS = 7
"""The map goes on learning the visitors of so many days, which outlasts a weekend."""

SAMPLE = 600
"""About so many views are sampled for each revision. 1,500 gave the same figures."""

SETTLED_VIEWS, SETTLED_SAMPLE = 50_000, 1 / 3
"""So many views after its last fit, a model is settled, and samples so much of the usual."""

LONGEST_GAP = 32
"""Regroupings lie at most so many revisions apart, and a quarter of those since the last fit."""

MAP_MEMORY = 20_000
"""The cells remember so many sampled pages. At 6,000, the news site retired more ids."""

REVISION_FADE = 0.8
"""Other running counts keep so much at each revision."""

GENERAL_PULL, BLAND = 0.03, 0.6
"""`general` is drawn to the site's mean as if this share of views lay there. It stays free to move
only while its squared distance from the other groups is under so much of their variance."""

APART = (0.1, 0.2)
"""Two groups' futures must differ by so much of how they both differ from the mean: without habit,
and with it. Real neighbours mostly measured over 0.1, and halves of a planted audience under."""

APART_VIEWS = 600
"""With habit, this over the views since the last fit is added, as a fit flatters its own groups."""

APART_FLOOR, APART_NOISE = 0.3, 0.003
"""Groups near the mean are measured against this much of all futures' variance, plus this. Sites
with no audiences had a variance under 0.001, and real ones over 0.04."""

LENIENCY = 0.1
"""A segment in force is held to so much of `APART` and of `segments.min_share`."""

FIRST_SEGMENTS, VIEWS_PER_SQUARED_SEGMENT = 5, 64
"""A young model is sure of so many segments, and of n once it has this times n squared views. At
36, the wiki's early segments were noise, and more were retired."""

RETIREMENT_PRICE, ISSUE_PRICE, DOUBT_PRICE = 0.1, 0.005, 0.05
"""The shares of the variance that a grouping must gain to retire an id, to issue one, and to go
past the segments that it is sure of. At 0.04 for the first, the news site retired eleven."""

SAME_MEANING, SUCCESSOR = 0.3, 0.4
"""A group can carry on a segment with so much likeness to its origin, and succeed one with this."""

SAME_FOLDERS, NARROWING = 0.4, 3.0
"""A segment keeps its id while so much of its reading is in its first folders, none of which counts
for more than so many times its first share."""
