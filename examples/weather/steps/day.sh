# Writes one day's reading. A correction wins over the station's line, and a later one over an earlier.
source steps/common.sh

sources=(seattle-weather.csv)
[[ ! -f out/corrections.csv ]] || sources+=(out/corrections.csv)

save "out/days/$1.csv" awk -F, -v OFS=, -v day="$1" -v wanted="${1//-//}" '
    function fail(message) { print message > "/dev/stderr"; failed = 1; exit 1 }

    FILENAME == "out/corrections.csv" {
        sub(/^\357\273\277/, "")  # the byte order mark of a spreadsheet
        gsub(/[ \t\r"]/, "")
        if ($0 == "" || $1 == "date") next
        gsub(/-/, "/", $1)
        sound = $1 ~ /^[0-9][0-9][0-9][0-9]\/[0-9][0-9]\/[0-9][0-9]$/
        if (NF != 4 && $6 !~ /^[a-z]+$/) sound = 0  # a whole line of the station will do
        for (i = 2; i <= 4; i++) if ($i !~ /^-?[0-9]+(\.[0-9]+)?$/) sound = 0
        if (!sound) fail(FILENAME ":" FNR ": write date, precipitation, high and low, like 2014/03/05,4.7,15.6,10.6")
    }
    $1 == wanted { reading = day OFS $2 OFS $3 OFS $4 }

    END {
        if (failed) exit 1
        if (reading == "") fail("there is no reading for " day ": add one to out/corrections.csv")
        print "day,rain_mm,high_c,low_c"
        print reading
    }
' "${sources[@]}"
