"""Rewards of a user's own."""


def short(transcript):
    return -sum(map(len, transcript.replies)) / 1000


def digits(transcript):
    text = "".join(transcript.replies)
    return sum(map(str.isdigit, text)) / max(1, len(text))
