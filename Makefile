# Needs any Python with pip. uv then finds or downloads the version in .python-version.
# Packages are installed inside this directory.
PYTHON ?= python3
UV = .uv/bin/uv
Q ?= How far is Oslo from Rome?

# The embedded model's engine is installed only when no provider is set.
ENGINE = $(if $(OPENAI_API_KEY)$(OPENAI_BASE_URL),,--extra local)
# pyenv's shims hide every version but the selected one, so uv is given the installations themselves.
export PATH := $(PATH)$(subst $() ,,$(addprefix :,$(wildcard $(PYENV_ROOT)/versions/$(shell cat .python-version)*/bin)))
RUN = $(UV) run

.PHONY: ask test check studio

ask: export QUERY = $(value Q)
ask: $(UV)
	@$(RUN) --no-dev --extra mcp $(ENGINE) self-demos ask "$$QUERY"

test: $(UV)
	$(RUN) --all-extras pytest

check: $(UV)
	$(RUN) --all-extras ruff check
	$(RUN) --all-extras ruff format --check
	$(RUN) --all-extras mypy
	$(RUN) --all-extras lint-imports

studio: $(UV)
	$(RUN) --extra mcp $(ENGINE) langgraph dev

# Run outside the checkout, where pyenv would fail on a .python-version that it has not installed.
$(UV):
	cd / && $(PYTHON) -m pip install --quiet --disable-pip-version-check --target "$(CURDIR)/.uv" uv
