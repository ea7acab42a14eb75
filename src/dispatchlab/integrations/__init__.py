"""Other people's services: model servers, the Hub, and Weights & Biases."""
