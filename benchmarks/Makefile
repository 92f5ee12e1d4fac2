# `make -C benchmarks` installs the Python peers. They need other versions of NumPy and FastAPI than Betahat does.
# The rest are Debian packages: r-cran-glmnet r-cran-lme4 r-cran-quantreg wrk dataset-fashion-mnist
# To keep the environments elsewhere, export these three, as absolute paths, here and for `python -m benchmarks`.

BENCH_PEERS ?= .peers
BENCH_MLSERVER ?= .mlserver
BENCH_OPTBINNING ?= .optbinning

all: $(BENCH_PEERS)/installed $(BENCH_MLSERVER)/installed $(BENCH_OPTBINNING)/installed

$(BENCH_PEERS)/installed: peers/peers.txt
$(BENCH_MLSERVER)/installed: peers/mlserver.txt
$(BENCH_OPTBINNING)/installed: peers/optbinning.txt

%/installed:
	python3 -m venv $*
	$*/bin/pip install -r $^
	touch $@

.PHONY: all
