"""One variable at a time, straight from the selected events: no training and no fit."""
