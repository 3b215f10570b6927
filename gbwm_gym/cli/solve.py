import typer


def register(app: typer.Typer) -> None:
    app.callback()(lambda: None)
