from trainops_cli.main import main

main(prog_name="trainops")
