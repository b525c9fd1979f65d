from bagwood.cli.process import run

run()
