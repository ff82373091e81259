"""Words: text without its punctuation and stop words, reduced to lemmas."""

import re
from collections.abc import Sequence
from functools import cache

import simplemma
import stopwordsiso
from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

LANGUAGES = sorted(SUPPORTED_LANGUAGES & stopwordsiso.langs())

_SEPARATORS = re.compile(r"[\s!-/:-@\[-`{-¿×÷\u2000-\u2bff\u3000-\u303f]+")  # noqa: RUF001
_LONGEST_WORD = 40
_CLEARLY_ENGLISH = 0.8


@cache
def stop_words(language: str) -> frozenset[str]:
    if language != "en":
        return frozenset(stopwordsiso.stopwords(language))
    # The ISO list for English holds words that tell items apart, such as "novel", "home" and "men".
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # noqa: PLC0415  # slow

    return frozenset(ENGLISH_STOP_WORDS)


def split_words(text: str) -> list[str]:
    return [word for word in _SEPARATORS.split(text) if 0 < len(word) <= _LONGEST_WORD]


def lemmas(text: str, language: str, ignored: frozenset[str]) -> list[str]:
    """Of lower-case text."""
    words = (word for word in split_words(text) if word not in ignored)
    # In lower case, German nouns would be taken for verbs.
    cased = map(str.capitalize, words) if language == "de" else words
    return [simplemma.lemmatize(word, language).lower() for word in cased]


def guess_language(words: Sequence[str]) -> str:
    """The language whose dictionary knows the most of these lower-case words.

    Dictionaries are slow to load, so only English, Czech and the language with the most stop words
    among them are asked.
    """
    words = [word for word in words if word.isalpha()]

    def known(language: str) -> int:
        return sum(simplemma.is_known(word, language) for word in words)

    def stopped(language: str) -> int:
        listed = stopwordsiso.stopwords(language)
        return sum(word in listed for word in words)

    if known("en") >= _CLEARLY_ENGLISH * len(words):
        return "en"
    return max(dict.fromkeys(["en", "cs", max(LANGUAGES, key=stopped)]), key=known)
