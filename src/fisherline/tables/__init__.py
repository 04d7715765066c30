"""Files and frames to typed columns, and the fitted map from columns to features."""
