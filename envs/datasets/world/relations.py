"""The world's relations and their wordings. The last `nouns` and `facts` of each appear only in eval."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Relation:
    """A relation between two kinds of entity, with its wordings."""

    subject: str
    object: str
    step: str
    """The gold plan's question. `{}` is the subject."""
    nouns: tuple[str, ...]
    """Phrases that stand for the object."""
    facts: tuple[str, ...]
    """What a passage says after naming the subject. `{}` is the object."""


def _relation(subject: str, object_: str, step: str, nouns: str, facts: str) -> Relation:
    return Relation(subject, object_, step, tuple(nouns.split(" / ")), tuple(facts.split(" / ")))


# fmt: off
RELATIONS = (
    _relation("person", "city", "Where was {} born?",
              "the birthplace of {} / the city where {} was born / the native city of {} / the town of birth of {}",
              "was born in {} / is a native of {} / came into the world in {}"),
    _relation("person", "city", "Where did {} die?",
              "the place of death of {} / the city where {} died / the city where {} passed away / the town in which {} died",
              "died in {} / passed away in {} / met death in {}"),
    _relation("person", "person", "Who is the spouse of {}?",
              "the spouse of {} / the person who married {} / the partner of {} / the person wed to {}",
              "married {} / is the spouse of {} / was wed to {}"),
    _relation("person", "person", "Who taught {}?",
              "the teacher of {} / the person who taught {} / the mentor of {} / the tutor of {}",
              "was taught by {} / was a pupil of {} / was tutored by {}"),
    _relation("person", "college", "Which college did {} attend?",
              "the alma mater of {} / the college attended by {} / the college that educated {} / the college where {} studied",
              "attended {} / studied at {} / graduated from {}"),
    _relation("person", "company", "Which company employed {}?",
              "the employer of {} / the company that hired {} / the firm where {} worked / the business that employed {}",
              "worked for {} / was employed by {} / had a job at {}"),
    _relation("person", "year", "When was {} born?",
              "the birth year of {} / the year when {} was born / the year of birth of {}",
              "was born in the year {} / has the birth year {} / dates from the year {}"),
    _relation("film", "person", "Who directed {}?",
              "the director of {} / the person who directed {} / the filmmaker behind {} / the one who was directing {}",
              "was directed by {} / had {} as its director / was shot under the direction of {}"),
    _relation("film", "person", "Who starred in {}?",
              "the star of {} / the lead actor of {} / the person who starred in {} / the leading player in {}",
              "stars {} / has {} in the lead role / features the actor {}"),
    _relation("film", "company", "Which company produced {}?",
              "the producer of {} / the studio behind {} / the company that produced {} / the production company of {}",
              "was produced by {} / is a production of {} / came from the studio {}"),
    _relation("film", "book", "Which book is {} based on?",
              "the book behind {} / the source novel of {} / the novel adapted as {} / the book that inspired {}",
              "is based on {} / adapts the book {} / retells the novel {}"),
    _relation("film", "year", "When was {} released?",
              "the release year of {} / the year when {} came out / the year of release of {}",
              "was released in {} / came out in {} / premiered in {}"),
    _relation("book", "person", "Who wrote {}?",
              "the author of {} / the person who wrote {} / the novelist behind {} / the writer of {}",
              "was written by {} / is the work of the author {} / was penned by {}"),
    _relation("book", "company", "Which company published {}?",
              "the publisher of {} / the company that published {} / the press that printed {} / the publishing house of {}",
              "was published by {} / has {} as its publisher / was issued by {}"),
    _relation("book", "city", "Where is {} set?",
              "the setting of {} / the city where {} is set / the city where {} takes place / the town in which {} is set",
              "is set in {} / takes place in {} / has its setting in {}"),
    _relation("company", "person", "Who founded {}?",
              "the founder of {} / the person who founded {} / the person who started {} / the one who established {}",
              "was founded by {} / was started by {} / was established by {}"),
    _relation("company", "city", "Where is {} based?",
              "the headquarters of {} / the city where {} is based / the home city of {} / the head office location of {}",
              "is based in {} / has its headquarters in {} / keeps its head office in {}"),
    _relation("company", "year", "When was {} founded?",
              "the founding year of {} / the year when {} was founded / the year of foundation of {}",
              "was founded in {} / opened in {} / began trading in {}"),
    _relation("college", "city", "Where is {} located?",
              "the location of {} / the city that hosts {} / the city with the campus of {} / the town where {} stands",
              "is located in {} / has its campus in {} / stands in {}"),
    _relation("college", "person", "Who leads {}?",
              "the head of {} / the dean of {} / the person who leads {} / the leader of {}",
              "is led by {} / has {} as its dean / is headed by {}"),
    _relation("city", "country", "Which country is {} in?",
              "the country of {} / the country that contains {} / the nation that includes {} / the state in which {} lies",
              "lies in the country of {} / belongs to the country {} / is part of the nation of {}"),
    _relation("city", "person", "Who is the mayor of {}?",
              "the mayor of {} / the person who governs {} / the official in charge of {} / the person serving as mayor of {}",
              "has {} as its mayor / is governed by mayor {} / elected {} mayor"),
    _relation("city", "river", "Which river flows through {}?",
              "the river of {} / the river that flows through {} / the waterway crossing {} / the river running through {}",
              "lies on the {} / is crossed by the {} / sits beside the {}"),
    _relation("country", "city", "What is the capital of {}?",
              "the capital of {} / the seat of government of {} / the chief city of {} / the capital city of {}",
              "has {} as its capital / is ruled from the capital {} / has its capital at {}"),
    _relation("country", "person", "Who is the president of {}?",
              "the president of {} / the head of state of {} / the ruler of {} / the person presiding over {}",
              "has {} as its president / is ruled by president {} / elected {} president"),
    _relation("road", "company", "Which company built {}?",
              "the builder of {} / the company that built {} / the contractor for {} / the firm that constructed {}",
              "was built by {} / was laid by the builder {} / was constructed by {}"),
    _relation("play", "city", "Where was {} first staged?",
              "the premiere city of {} / the city where {} was first staged / the city where {} opened / the town that first staged {}",
              "was first staged in {} / opened in {} / had its first staging in {}"),
)

JOINS = (
    _relation("city", "road", "Which road links {} and {}?",
              "the road between {} and {} / the road that links {} and {} / the route from {} to {} / the road connecting {} with {}",
              "links {} and {} / runs from {} to {} / connects {} with {}"),
    _relation("person", "play", "Which play did {} and {} write?",
              "the play by {} and {} / the play written by {} and {} / the joint drama of {} and {} / the play that {} wrote with {}",
              "was written by {} and {} / is the joint work of {} and {} / was penned by {} with {}"),
)
"""Relations with two subjects. Their facts stand in the object's passage."""
# fmt: on

ASKS = {
    "person": ("Who is {}?", "Name {}.", "Who was {}?", "Tell me {}."),
    "thing": ("What is {}?", "Name {}.", "What was {}?", "Tell me {}."),
}
SAME_STEP = "Are {} and {} the same?"
SAME_QUESTIONS = ("Is {} the same as {}?", "Are {} and {} the same?", "Is {} also {}?", "Is {} identical to {}?")
EARLIER_STEP = "Which year is earlier, {} or {}?"
EARLIER_QUESTIONS = ("Which is earlier, {} or {}?", "What is the earlier of {} and {}?", "Which came first, {} or {}?")
