"""What all families share: the contract, its adapter to Keras, batching, window sliding and export."""
