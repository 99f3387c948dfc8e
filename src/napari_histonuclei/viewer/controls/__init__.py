"""Qt pieces that know nothing of slides: text, buttons, forms, dialogs, plots and jobs."""
