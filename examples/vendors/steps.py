"""Each step replaces one small file, so it is safe to repeat."""

from datetime import timedelta
from pathlib import Path

OUT = Path("out")


def write(folder, context, text):
    (OUT / folder).mkdir(parents=True, exist_ok=True)
    (OUT / folder / context.partition).write_text(f"{text}\n")


def model(context):
    files = OUT.glob(f"landing/*/{context.partition}/*.csv")
    sales = sum(int(line) for file in files for line in file.read_text().split())
    hours = (context.end.timestamp() - context.start.timestamp()) / 3600
    write("days", context, f"{sales} in {hours:.0f} hours")


def seven_days(context):
    days = (OUT / "days" / str(context.start.date() - timedelta(back)) for back in range(7))
    return sum(int(day.read_text().split()[0]) for day in days if day.exists())


def week(context):
    write("weeks", context, seven_days(context))


def archive(context):
    write("archive", context, seven_days(context))


def report(context):
    write("reports", context, max(int(week.read_text()) for week in OUT.glob(f"weeks/{context.partition}-*")))
