from bagwood.cli.main import main

main(prog_name="bagwood")
