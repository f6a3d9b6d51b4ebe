"""The pattern that finds proper names in a step by their capital letters. A step's first word is never one."""

import re

_WORD = r"[A-Z0-9À-Þ](?:(?!['’]s\b|\.$)[^\s?,])*"
NAME = re.compile(rf"(?<=\s){_WORD}(?:\s+(?:(?:of|the|de|and)\s+)*{_WORD})*")
