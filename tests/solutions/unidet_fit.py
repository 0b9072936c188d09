import keras


def train(network, train_dataset, validation_dataset, epoch_count):
    schedule = keras.optimizers.schedules.CosineDecay(0.01, epoch_count * len(train_dataset))
    network.compile(keras.optimizers.Adam(schedule, global_clipnorm=1.0))
    network.fit(train_dataset, epochs=epoch_count, validation_data=validation_dataset)
