"""Match many patterns against text at once, and classify the matches."""
