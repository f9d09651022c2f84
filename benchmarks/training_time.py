"""The CPU time that each network needs to reach the paper's error on RPP1, on one fold."""

import time
from dataclasses import replace

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from deform_estimator.geometry.embedding import marker_embedding
from deform_estimator.learning.settings import TrainingSettings
from deform_estimator.paper.contenders import Lesson, paper, robust
from deform_estimator.paper.plan import Effort, plan_trials
from deform_estimator.paper.sets import find_set
from deform_estimator.workflow.generate import generate
from deform_estimator.workflow.layout import make_layout
from deform_estimator.workflow.recipes.body import make_body

GOAL_MM = 0.114  # the paper's RMSE on RPP1, taken as that of a coordinate
SMALL = TrainingSettings(batch=192, width=32, modes=24, rate=0.02)


class Reached(Exception):
    """Ends the paper network's training as soon as it is good enough."""


def main():
    rpp1 = find_set("RPP1")
    recipe = rpp1.recipe()
    dataset = generate(make_body(recipe), recipe.solver)
    body, layout = dataset.body, make_layout(recipe, dataset, dataset.samples)
    test = plan_trials(rpp1, 1, Effort())[0].held_out(dataset.samples)
    truth = dataset.samples.displacements[test]
    moves = marker_embedding(body.mesh, layout).apply(truth)
    lesson = Lesson(body, layout, dataset.samples.take(~test), rpp1.schedule, SMALL)

    def error(predict):
        return 1000 * np.sqrt(((predict(moves) - truth)[:, body.free] ** 2).mean())

    paper(replace(lesson, schedule=replace(rpp1.schedule, epochs=1)))  # loads torch's parts
    start, watching = time.process_time(), 0.0

    def watch(steps, predict):
        nonlocal watching
        began = time.process_time()
        found = error(predict) if steps % 100 == 0 else np.inf
        watching += time.process_time() - began
        if found <= GOAL_MM:
            raise Reached(f"{found:.3f} mm after {steps} steps")

    try:
        outcome = f"only {error(paper(replace(lesson, watch=watch))):.3f} mm at its end"
    except Reached as reached:
        outcome = str(reached)
    slow = time.process_time() - start - watching
    print(f"paper: {outcome}, {slow:.1f} s")

    for steps in (25, 50, 100, 200, 400):
        start = time.process_time()
        predict = robust(replace(lesson, settings=replace(SMALL, steps=steps)))
        fast, found = time.process_time() - start, error(predict)
        print(
            f"robust: {found:.3f} mm in {steps} steps, {fast:.2f} s: {slow / fast:.0f} times less"
        )
        if found <= GOAL_MM:
            break


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        main()
