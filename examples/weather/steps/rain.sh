source steps/common.sh

save "out/rain/$1.csv" awk -F, -v month="$1" '
    FNR > 1 { total += $2; wet += ($2 > 0) }
    END {
        print "month,rain_mm,wet_days"
        printf "%s,%.1f,%d\n", month, total, wet
    }
' "out/days/$1"-*.csv
