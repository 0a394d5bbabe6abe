# Reads lines of "LIBRARY CASE MICROSECONDS HOP", and prints each case's medians and their ratio.
NF == 4 {
    if (!($2 in known)) known[cases[++count] = $2]
    for (i = ++samples[$1, $2]; i > 1 && sorted[$1, $2, i - 1] > $3 + 0; i--) sorted[$1, $2, i] = sorted[$1, $2, i - 1]
    sorted[$1, $2, i] = $3 + 0
}

function median(library, name) { return sorted[library, name, int((samples[library, name] + 1) / 2)] }

# By bisection, as some small systems' awk has no logarithm.
function geometric_mean(    low, high, step, product, r) {
    high = 10000
    for (step = 0; step < 40; step++) {
        product = 1
        for (r = 1; r <= compared; r++) product *= 2 * ratios[r] / (low + high)
        if (product > 1) low = (low + high) / 2
        else high = (low + high) / 2
    }
    return low
}

END {
    printf "\n%-28s %12s %12s\n", title " (us)", "openmpi", "tutti"
    for (c = 1; c <= count; c++) {
        theirs = median("openmpi", cases[c]); ours = median("tutti", cases[c])
        if (!theirs || !ours) continue
        printf "%-28s %12.3f %12.3f %7.2fx\n", cases[c], theirs, ours, theirs / ours
        ratios[++compared] = theirs / ours
    }
    if (compared) printf "%s scores %.2fx\n", title, geometric_mean()
}
