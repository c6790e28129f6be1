import pandas

days = pandas.Series(1, pandas.date_range("2037-12-01", "2040-12-31", tz="UTC"))
assert days.resample("YE").sum().tolist() == [31, 365, 365, 366]
assert days.index[-1].timestamp() > 2**31
