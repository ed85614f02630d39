"""The data as every analysis takes them: channels, vetoes, masks, and bins that are cut off."""
