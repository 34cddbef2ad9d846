from promptstem.cli.main import main

main(prog_name="promptstem")
