"""The parts of the Study widget: the list of slides, Run on all, Results and handing over."""
