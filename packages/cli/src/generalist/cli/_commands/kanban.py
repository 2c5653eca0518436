"""`generalist kanban`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby

from generalist.cli._arguments import Options, UsageError
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain
from generalist.cli._console.task import read_whole_task
from generalist.cli._wiring.job_queue import office, one_word, print_details
from generalist.core._internal import one_line
from generalist.gateway import Board


def show_board(options: Options) -> int:
    with _board(options, wakes_worker=True) as board:
        cards = board.list()
    if options.json:
        print(json.dumps([card.to_json() for card in cards], indent=2))
        return exit_status.DONE
    if not cards:
        complain('The board is empty. Add a card: generalist kanban add "the task"')
    in_order = sorted(cards, key=lambda card: Board.COLUMNS.index(card.column))
    for column, group in groupby(in_order, lambda card: card.column):
        print(column)
        for card in group:
            job = f"  (job {card.job.id}, {card.job.state})" if card.job else ""
            print(f"{card.id:4}  {one_line(card.text, 60)}{job}")
    return exit_status.DONE


def add(options: Options) -> int:
    text = read_whole_task(options)
    with office(options) as here:
        print(Board(here.jobs, here.place.root).add(here.redactor.mask(text)).id)
    return exit_status.DONE


def show(options: Options) -> int:
    id = one_word(options, "card's number")
    with _board(options, wakes_worker=True) as board:
        fields = board.get(id).to_json()
    if options.json:
        print(json.dumps(fields, indent=2))
    else:
        texts = fields.pop("text"), fields.pop("answer")
        print_details(fields, *texts)
    return exit_status.DONE


def move(options: Options) -> int:
    if len(options.prompt) != 2:
        raise UsageError("Give a card and a column: generalist kanban move 3 done")
    with _board(options) as board:
        card = board.move(*options.prompt)
    print(f"Card {card.id} is in {card.column}.")
    return exit_status.DONE


def hand(options: Options) -> int:
    if not options.prompt:
        raise UsageError("Give the cards' numbers, or `todo` for that whole column.")
    with office(options) as here:
        board = Board(here.jobs, here.place.root)
        request = here.request("")
        if [word.lower() for word in options.prompt] == ["todo"]:
            cards = [card for card in board.list() if card.column == "todo"]
        else:
            cards = [board.get(id) for id in dict.fromkeys(options.prompt)]
        if not cards:
            complain("There is no card in todo.")
        if done := [card.id for card in cards if card.column == "done"]:
            raise UsageError(f"Card {done[0]} is done, so none was handed over. Move it to todo.")
        for card in cards:
            print(f"Card {card.id} is with a worker, as job {board.hand(card, request).job_id}.")
    return exit_status.DONE


def remove(options: Options) -> int:
    id = one_word(options, "card's number")
    with _board(options) as board:
        print(f"Card {board.remove(id).id} is removed.")
    return exit_status.DONE


@contextmanager
def _board(options: Options, *, wakes_worker: bool = False) -> Iterator[Board]:
    with office(options, wakes_worker=wakes_worker) as here:
        yield Board(here.jobs, here.place.root)
