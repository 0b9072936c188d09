"""A translator whose "ensemble" search ranks only the hypotheses of its beam searches."""

from collections.abc import Sequence

from spiral_keras.decoding.candidates import CandidateSet
from spiral_keras.decoding.decoder import BatchDecoder
from spiral_keras.decoding.generation import DecodingOptions
from spiral_keras.decoding.inputs import TranslatorInput
from spiral_keras.decoding.translator import Translator
from spiral_keras.saving.model_directory import ModelArtifacts


class DecoderWithoutRecombination(BatchDecoder):
    """Discards recombined candidates. One that a search also found has that search's origin."""

    def decode_batch(
        self, inputs: Sequence[TranslatorInput], options: DecodingOptions
    ) -> list[CandidateSet]:
        results = super().decode_batch(inputs, options)
        for result in results:
            result.candidates = [
                candidate for candidate in result.candidates if candidate.origin != "splice"
            ]
        return results


class TranslatorWithoutRecombination(Translator):
    """A `Translator` that decodes with `DecoderWithoutRecombination`."""

    def __init__(self, artifacts: ModelArtifacts) -> None:
        super().__init__(artifacts)
        self.decoder = DecoderWithoutRecombination(artifacts, self.hardware)
