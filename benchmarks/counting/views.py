from plots.charts import Chart, Views

VIEWS = Views(
    (Chart("walk", "The walk", "line", {"total": "total"}, "step", "Step", "Total"),),
    paired={"tuned": "base"},
)
