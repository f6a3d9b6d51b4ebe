"""Wikidata's relations as questions, for 2Wiki's triples and the third of MuSiQue's steps that are in shorthand."""

import re

_QUESTIONS = {
    "author": "Who wrote {}?",
    "award received": "Which award did {} receive?",
    "based on": "What is {} based on?",
    "capital of": "What is {} the capital of?",
    "cast member": "Who acted in {}?",
    "cause of death": "What did {} die of?",
    "child": "Who is the child of {}?",
    "composer": "Who composed {}?",
    "contains administrative territorial entity": "Which place does {} contain?",
    "continent": "Which continent is {} in?",
    "country": "Which country is {} in?",
    "country of citizenship": "Which country is {} a citizen of?",
    "creator": "Who created {}?",
    "date of birth": "When was {} born?",
    "date of death": "When did {} die?",
    "developer": "Who developed {}?",
    "director": "Who directed {}?",
    "distributed by": "Who distributed {}?",
    "educated at": "Where was {} educated?",
    "employer": "Who employed {}?",
    "father": "Who is the father of {}?",
    "followed by": "What followed {}?",
    "follows": "What came before {}?",
    "founded by": "Who founded {}?",
    "has part": "What is a part of {}?",
    "headquarters location": "Where is {} headquartered?",
    "inception": "When was {} founded?",
    "instance of": "What kind of thing is {}?",
    "league": "Which league is {} in?",
    "licensed to broadcast to": "Where is {} licensed to broadcast?",
    "located in or next to body of water": "Which body of water is {} by?",
    "located in the administrative territorial entity": "Which county or region is {} in?",
    "located on terrain feature": "Which terrain feature is {} on?",
    "location": "Where is {} located?",
    "location of formation": "Where was {} formed?",
    "manufacturer": "Who manufactured {}?",
    "member of": "What is {} a member of?",
    "member of political party": "Which party is {} a member of?",
    "member of sports team": "Which team did {} play for?",
    "mother": "Who is the mother of {}?",
    "mouth of the watercourse": "What does {} flow into?",
    "named after": "What is {} named after?",
    "operator": "Who operates {}?",
    "original broadcaster": "Which network first aired {}?",
    "owned by": "Who owns {}?",
    "part of": "What is {} part of?",
    "participant": "Who took part in {}?",
    "participant in": "What did {} take part in?",
    "performer": "Who performed {}?",
    "place of birth": "Where was {} born?",
    "place of burial": "Where was {} buried?",
    "place of death": "Where did {} die?",
    "place of detention": "Where was {} detained?",
    "position held": "Which position did {} hold?",
    "present in work": "Which work does {} appear in?",
    "producer": "Who produced {}?",
    "publication date": "When was {} released?",
    "publisher": "Who published {}?",
    "screenwriter": "Who wrote the screenplay of {}?",
    "shares border with": "What shares a border with {}?",
    "sibling": "Who is the sibling of {}?",
    "spouse": "Who is the spouse of {}?",
    "winner": "Who won {}?",
    "work location": "Where did {} work?",
}


def asking(subject: str, relation: str) -> str:
    """Return the question that asks for this relation of the subject."""
    return _QUESTIONS[relation].format(subject) if relation in _QUESTIONS else f"What is the {relation} of {subject}?"


def as_question(step: str) -> str:
    """Render `subject >> relation` as a question, and leave any other step as it is."""
    subject, marker, relation = (part.strip() for part in step.rpartition(">>"))
    return asking(subject, relation) if subject and marker and relation else step


def relation_asked(step: str) -> tuple[str, str] | None:
    """Return the subject and the relation from which `asking` makes this step, or None if there are none."""
    for relation, question in sorted(_QUESTIONS.items(), key=lambda item: -len(item[1])):
        start, _, end = question.partition("{}")
        if step.startswith(start) and step.endswith(end) and len(step) > len(start + end):
            return step[len(start) : -len(end)], relation
    other = re.fullmatch(r"What is the (.+?) of (.+)\?", step)
    return (other[2], other[1]) if other else None
