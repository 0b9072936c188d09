import keras


def train(network, first_stage, make_second_stage, step_count):
    warmup_steps = second_stage_steps = step_count // 10
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, step_count - warmup_steps, warmup_target=0.005, warmup_steps=warmup_steps
    )
    network.compile(keras.optimizers.Adam(schedule))
    network.fit(first_stage, steps_per_epoch=step_count - second_stage_steps)
    network.fit(make_second_stage(), steps_per_epoch=second_stage_steps)
