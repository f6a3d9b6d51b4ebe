"""The audit's English wordings. They are model-written, and no reward may use them.

Rewordings alternate between two halves: `design`, on which the default reward was designed, and `held_out`.
"""

# fmt: off
RELATIONS = (
    # As data sets write it | in other words | a near relation with another answer
    "Where was {} born? | What is the birthplace of {}? / In which place was {} born? / What is {}'s place of birth? / Which town is the birthplace of {}? | Where did {} die? / When was {} born?",
    "Where did {} die? | What is the place of death of {}? / In which city did {} pass away? / In what place did {} die? / Where did the death of {} occur? | Where was {} born? / When did {} die?",
    "When was {} born? | What is the birth date of {}? / In which year was {} born? | When did {} die? / Where was {} born?",
    "Who is the spouse of {}? | Who is {} married to? / Whom did {} marry? / Who is the husband or wife of {}? / Who is {}'s marriage partner? | Who is the sibling of {}? / Who is the child of {}?",
    "Who is the child of {}? | Who is {}'s son or daughter? / Which child did {} have? | Who is the father of {}? / Who is the spouse of {}?",
    "Who is the father of {}? | Who was {}'s dad? / Which man fathered {}? | Who is the mother of {}? / Who is the son of {}?",
    "Who is the mother of {}? | Which woman gave birth to {}? / Who was {}'s mom? | Who is the father of {}? / Who is the daughter of {}?",
    "Who is the sibling of {}? | Who is {}'s brother or sister? / Name a brother or sister of {}. | Who is the spouse of {}? / Who is the father of {}?",
    "Where was {} educated? / Which college did {} attend? | Which school did {} attend? / Where did {} study? / What is the alma mater of {}? / At which institution was {} a student? | Where was {} employed? / Where was {} born?",
    "Who employed {}? / Which company employed {}? | Who was the employer of {}? / Who did {} work for? | Who educated {}? / Whom did {} employ?",
    "Who taught {}? | Who was the teacher of {}? / Under whom did {} study? | Who married {}? / Who was a pupil of {}?",
    "Which country is {} a citizen of? | What is the nationality of {}? / Of which nation does {} hold citizenship? | Which country did {} die in? / Which party is {} a member of?",
    "Which party is {} a member of? | What political party does {} belong to? / What is {}'s political party? | Which church is {} a member of? / Which party did {} oppose?",
    "Which team did {} play for? | On which team was {} a player? / What sports club was {} part of? | Which team did {} play against? / Which position did {} play?",
    "Which position did {} hold? | What office was held by {}? / In what post did {} serve? | Which degree did {} hold? / Which award did {} receive?",
    "Which award did {} receive? | What prize was given to {}? / Which honour did {} win? | Which position did {} hold? / Which award is named after {}?",
    "What is {} a member of? | Which group does {} belong to? / In which organisation does {} have membership? | What is {} named after? / Who is a member of {}?",
    "Who performed {}? | Who is the performer of {}? / Which artist recorded {}? / Which musician performs {}? / By whom was {} performed? | Who produced {}? / When was {} performed?",
    "Who wrote {}? | Who is the author of {}? / Which writer penned {}? / By whom was {} written? / Who authored {}? | Who published {}? / Who translated {}?",
    "Who wrote the screenplay of {}? | Who is the screenwriter of {}? / Who scripted {}? | Who wrote the music of {}? / Who directed {}?",
    "Who composed {}? | Who is the composer of {}? / Who wrote the music for {}? | Who conducted {}? / When was {} composed?",
    "Who created {}? | Who is the creator of {}? / Which person came up with {}? | Who owns {}? / When was {} created?",
    "Who directed {}? | Who is the director of {}? / Which filmmaker made {}? | Who produced {}? / Who starred in {}?",
    "Who produced {}? / Which company produced {}? | Who is the producer of {}? / By whom was {} produced? | Who directed {}? / Who distributed {}?",
    "Who acted in {}? / Who starred in {}? | Who is a cast member of {}? / Which actor appears in {}? | Who directed {}? / Who produced {}?",
    "Who published {}? / Which company published {}? | What is the publisher of {}? / Which publishing house issued {}? | Who wrote {}? / When was {} published?",
    "Who developed {}? | Who is the developer of {}? / Which company is behind the development of {}? | Who bought {}? / When was {} developed?",
    "Who manufactured {}? | What is the manufacturer of {}? / Which company makes {}? | Who operates {}? / Where was {} manufactured?",
    "Who distributed {}? | What is the distributor of {}? / Which company handled the distribution of {}? | Who directed {}? / Where was {} distributed?",
    "Who founded {}? | Who is the founder of {}? / Which person established {}? | Who owns {}? / When was {} founded?",
    "When was {} founded? | What is the founding date of {}? / In which year was {} established? | When was {} dissolved? / Where was {} founded?",
    "When was {} released? | What is the release date of {}? / In which year did {} come out? | When is {} set? / Where was {} released?",
    "Who owns {}? | Who is the owner of {}? / To whom does {} belong? | Who designed {}? / What does {} own?",
    "Who operates {}? / Who leads {}? | Who runs {}? / Who is in charge of {}? | Who built {}? / Who founded {}?",
    "Who won {}? | Who was the winner of {}? / Who came first in {}? | Who lost {}? / Who hosted {}?",
    "Who took part in {}? | Who was a participant in {}? / Who participated in {}? | Who wrote about {}? / When did {} take place?",
    "Where is {} headquartered? / Where is {} based? | In which city are the headquarters of {}? / Where does {} have its head office? | When was {} founded? / Where does {} export to?",
    "Where was {} formed? | In which city did {} form? / What is the place where {} was founded? | When was {} formed? / Where did {} break up?",
    "Where is {} located? | What is the location of {}? / In which place can {} be found? | When was {} built? / How large is {}?",
    "Where is {} set? | What is the setting of {}? / In which place does {} take place? | When is {} set? / Where was {} printed?",
    "Where is {} licensed to broadcast? | Which city is {} licensed to serve? / What is the city of license of {}? | When was {} licensed to broadcast? / Who owns {}?",
    "Which country is {} in? | In what nation is {} located? / Which country contains {}? / What is the country of {}? / To which nation does {} belong? | Which continent is {} in? / Which country borders {}?",
    "Which county or region is {} in? | In what administrative region is {} located? / Which district or county contains {}? / To which county does {} belong? / What administrative area is {} part of? | Which country is {} in? / Which county or region borders {}?",
    "Which continent is {} in? | On what continent does {} lie? / What is the continent of {}? | Which country is {} in? / Which ocean is {} by?",
    "What shares a border with {}? | What is adjacent to {}? / Which place borders {}? | What shares a name with {}? / What is the capital of {}?",
    "What is {} the capital of? | Which territory has {} as its capital? / Of what is {} the seat of government? | What is the capital of {}? / What is {} named after?",
    "What is the capital of {}? | Which city is {}'s capital? / Where is the seat of government of {}? | What is the largest city of {}? / What is the currency of {}?",
    "Who is the president of {}? | Who serves as {}'s president? / Which person holds the presidency of {}? | Who is the prime minister of {}? / Who is the founder of {}?",
    "Who is the mayor of {}? | Who serves as {}'s mayor? / Which person heads the city government of {}? | Who is the bishop of {}? / Who is the founder of {}?",
    "What does {} flow into? | What is the mouth of {}? / Into which body of water does {} empty? | What flows into {}? / Where does {} rise?",
    "Which body of water is {} by? / Which river flows through {}? | What water does {} lie on? / Beside which body of water is {} located? | Which mountain is {} by? / Which road runs through {}?",
    "What is {} named after? | From what does {} take its name? / What is the namesake of {}? | What is named after {}? / When was {} named?",
    "What is {} based on? / Which book is {} based on? | From what was {} adapted? / What is the source material of {}? | What is based on {}? / Where is {} set?",
    "What is {} part of? | What larger whole does {} belong to? / Of what is {} a component? | What is {} made of? / What is {} named after?",
    "What is a part of {}? | What does {} include? / Name a component of {}. | What is a rival of {}? / What is the origin of {}?",
    "What kind of thing is {}? | What is {} an instance of? / What type of entity is {}? | How old is {}? / Who owns {}?",
    "What followed {}? | What came after {}? / What was the successor of {}? | What came before {}? / What caused {}?",
    "What came before {}? | What preceded {}? / What was the predecessor of {}? | What came after {}? / What caused {}?",
    "Which work does {} appear in? | In what work is {} featured? / What is {} a character in? | Which work did {} write? / Who plays {}?",
    "Which league is {} in? | In what league does {} compete? / What is {}'s league? | Which city is {} in? / Which stadium does {} use?",
    "Which network first aired {}? | What was the original broadcaster of {}? / On which channel did {} premiere? | When did {} first air? / Which studio filmed {}?",
    "What is the record label of {}? | Which label is {} signed to? / Which record company does {} record for? | What is the genre of {}? / What is the first record of {}?",
    "What is the population of {}? | How many people live in {}? / How many inhabitants does {} have? | What is the area of {}? / What is the elevation of {}?",
)

REWRITES = (
    # A pattern at the start of any other step, without its question mark; then a design and a held-out rewording.
    (r"what (?:is|was) the name of (.+)", r"What is \1 called?", r"Give the name of \1."),
    (r"(?:what|who) (is|was|are|were) the ([\w ]{3,24}?) of ((?-i:[A-Z#]\S*(?: [A-Z]\S*)*))", r"Name \3's \2.", r"For \3, which \1 the \2?"),
    (r"who (?:plays|played) (.+)", r"Which actor portrays \1?", r"Who has the role of \1?"),
    (r"who (?:sings|sang) (.+)", r"Which singer performs \1?", r"Who is the vocalist of \1?"),
    (r"when (?:is|was) the last time (.+)", r"What is the most recent date on which \1?", r"Give the latest occasion when \1."),
    (r"when (.+)", r"At what time \1?", r"On what date \1?"),
    (r"where (.+)", r"In which place \1?", r"At what location \1?"),
    (r"why (.+)", r"For what reason \1?", r"What is the reason: \1?"),
    (r"how many (.+)", r"What number of \1?", r"Count how many \1."),
    (r"how (did|do|does|were|was|is|are) (.+)", r"In what way \1 \2?", r"By what means \1 \2?"),
    (r"(?:in )?(?:what|which) year (.+)", r"When \1?", r"During which year \1?"),
    (r"who (?:is|was|are|were) (the .+)", r"Name \1.", r"Identify \1."),
    (r"who (.+)", r"Which person or group \1?", r"Name the one who \1."),
    (r"what (?:is|was|are|were) (the .+)", r"Name \1.", r"Identify \1."),
    (r"(?:what|which) ((?:is|was|are|were|do|does|did) .+)", r"Tell me, what \1?", r"What exactly \1?"),
    (r"(in |on |at |to |of |from |)what (.+)", r"\1which \2?", r"\1which particular \2?"),
    (r"(in |on |at |to |of |from |)which (.+)", r"\1what \2?", r"\1what particular \2?"),
    (r"(.+)", r"\1, please?", r"\1, do you know?"),
)

SWAPS = (
    # In any other step, either word for the other asks for something else.
    "when/where", "born/buried", "birth/death", "die/retire", "first/last", "start/end", "started/ended", "begin/end",
    "won/lost", "win/lose", "largest/smallest", "highest/lowest", "longest/shortest", "most/least", "oldest/youngest",
    "before/after", "north/south", "east/west", "father/mother", "son/daughter", "husband/brother", "wife/sister",
    "spouse/sibling", "founded/closed", "open/close", "created/destroyed", "built/demolished", "join/leave",
    "population/area", "capital/currency", "city/country", "state/continent", "county/city", "wrote/published",
    "sings/wrote", "sang/wrote", "plays/created", "played/created", "author/publisher", "director/producer",
    "performer/producer", "language/religion", "label/genre", "league/stadium", "president/treasurer", "earlier/later",
)

HOPS = ("the father of {}", "the founder of {}", "the successor of {}", "the rival of {}", "{}'s neighbour", "{}'s owner")
CLAUSES = ("what is its population", "who founded it", "when did that happen", "where is it", "what is it known for")
# fmt: on
