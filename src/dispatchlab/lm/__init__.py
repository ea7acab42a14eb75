"""Language models as policies: loading, chat tokens and sampling. Needs the extra `train`."""
