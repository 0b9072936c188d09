"""Run Spiral Keras from a checkout: `python cli.py --help`."""

from spiral_keras.commands import main

if __name__ == "__main__":
    main()
