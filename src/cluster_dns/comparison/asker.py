"""Ask DNS questions as a client's resolver does. No other module sends one."""

from collections.abc import Iterable

from cluster_dns.dns.questions import Answer, Question, Transport

_EXTRA_TRIES = 2  # for a question that did not get as far as the pod


class Asker:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def ask(
        self, questions: Iterable[Question], tries: int = 3, timeout: float = 1
    ) -> dict[Question, Answer]:
        """Return each question's answer, asking again where that is not a definite one.

        An answer's time counts from the first try, as a client would have waited that long.
        """
        answers: dict[Question, Answer] = {}
        pending = list(dict.fromkeys(questions))
        for _ in range(tries):
            for question, answer in self._in_full(pending, timeout).items():
                earlier = answers.get(question)
                if not earlier or answer.was_asked:
                    waited = earlier.seconds if earlier else 0
                    answers[question] = answer._replace(seconds=waited + answer.seconds)
            pending = [each for each in pending if not answers[each].resolved]
        return answers

    def _in_full(self, questions: list[Question], timeout: float) -> dict[Question, Answer]:
        """Ask once, and again over TCP where the reply is truncated."""
        answers = self._delivered(questions, timeout)
        cut = {q._replace(tcp=True): q for q, a in answers.items() if a.is_truncated and not q.tcp}
        return answers | {cut[q]: a for q, a in self._delivered(list(cut), timeout).items()}

    def _delivered(self, questions: list[Question], timeout: float) -> dict[Question, Answer]:
        answers: dict[Question, Answer] = {}
        for _ in range(1 + _EXTRA_TRIES):
            answers |= self._transport.exchange(questions, timeout) if questions else {}
            questions = [each for each in questions if not answers[each].was_asked]
        return answers
