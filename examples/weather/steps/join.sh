source steps/common.sh

save "out/summary/$1.csv" awk -F, -v OFS=, '
    NR == FNR { temperature[FNR] = $0; next }
    { print temperature[FNR], $2, $3 }
' "out/temperature/$1.csv" "out/rain/$1.csv"
