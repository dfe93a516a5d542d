source steps/common.sh

save "out/temperature/$1.csv" awk -F, -v month="$1" '
    FNR > 1 { days++; high += $3; low += $4 }
    END {
        print "month,days,mean_high_c,mean_low_c"
        printf "%s,%d,%.2f,%.2f\n", month, days, high / days, low / days
    }
' "out/days/$1"-*.csv
