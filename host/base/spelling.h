// Whether a name is a near miss of another, for "did you mean".
#pragma once

// The lower, the likelier that whoever wrote `name` meant `candidate`: the number of edits for a
// typing mistake, a little over 1 if one holds the other ("function" and "func"), and 3 if one
// abbreviates the other ("hertz" and "hz"). INFINITY if it is no near miss. Case does not count.
double kp_spelling_distance(const char *name, const char *candidate);
