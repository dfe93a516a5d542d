#!/usr/bin/env bash
# Plays a vendor: deliver.sh VENDOR AMOUNT DAY...
set -eu
vendor=$1 amount=$2
shift 2
for day in "$@"; do
  mkdir -p "out/landing/$vendor/$day"
  echo "$amount" > "out/landing/$vendor/$day/sales-$amount.csv"
done
