"""What an operator can do to the lessons. An edit takes a lesson, and gives what is to stand in its stead."""

from collections.abc import Callable

from nbstream.model.lesson import BLANK, Decision, Lesson, Scope, now

Edit = Callable[[Lesson], Lesson]


def roll_back(since: int = 0, by: str | None = None, who: Scope | None = None) -> Edit:
    """Strike out the decisions that match all that is given, so that a message is left with the last of its others."""

    def is_unwanted(lesson: Lesson, decision: Decision) -> bool:
        is_theirs = who is None or _covers(who, lesson.scope) or _covers(who, decision.author)
        return decision.time >= since and by in (None, decision.by) and is_theirs

    def edit(lesson: Lesson) -> Lesson:
        kept = tuple([decision for decision in lesson.decisions if not is_unwanted(lesson, decision)])
        if len(kept) == len(lesson.decisions) or lesson.is_blank:
            return lesson
        if not any(decision.label for decision in kept):
            return BLANK
        # Nobody else's decision may have needed the features. They are then the struck sender's words.
        are_needed = any(decision.weight or decision.risen for decision in kept)
        return lesson._replace(decisions=kept, features=lesson.features if are_needed else b"")

    return edit


def rename(old: str, new: str, tenant: str | None = None) -> Edit:
    """In past decisions too, so that no rollback brings the old name back."""

    def edit(lesson: Lesson) -> Lesson:
        if tenant not in (None, lesson.scope.tenant):
            return lesson
        renamed = (each._replace(label=new) if each.label == old else each for each in lesson.decisions)
        return lesson._replace(decisions=tuple(renamed))

    return edit


def drop(label: str, tenant: str | None = None) -> Edit:
    """Forget every message of a class. Like any forgetting, it can be rolled back."""
    forgetting = Decision(None, 0, now(), None)

    def edit(lesson: Lesson) -> Lesson:
        is_dropped = lesson.label == label and tenant in (None, lesson.scope.tenant)
        return lesson._replace(decisions=lesson.followed_by(forgetting)) if is_dropped else lesson

    return edit


def _covers(who: Scope, scope: Scope) -> bool:
    """A tenant covers its users."""
    return who.tenant == scope.tenant and who.user in (None, scope.user)
