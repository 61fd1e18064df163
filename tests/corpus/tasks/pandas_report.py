import pandas as pd

sales = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=90), "units": range(90)})
sales["shop"] = ["north", "south", "west"] * 30
sales.to_csv("sales.csv.gz", index=False)
sales = pd.read_csv("sales.csv.gz", parse_dates=["day"])
sales["month"] = sales.day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo").dt.month
print(sales.pivot_table("units", "month", "shop", aggfunc="sum"))
