"""Each tier's random tasks and its named scenario."""
