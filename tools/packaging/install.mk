# Installs dist/, or packs it. The prefix is relocatable, so both only copy files.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
PACKAGE := tutti-$(VERSION)-linux-$(shell uname -m)
# Not every shell expands the tilde in PREFIX=~/opt.
DESTINATION = $(DESTDIR)$(if $(filter ~/%,$(firstword $(PREFIX))),$(subst ~/,$(HOME)/,$(PREFIX)),$(PREFIX))
MANIFEST := share/tutti/installed-files

include tools/packaging/development.mk

.PHONY: install uninstall package

all: dist/lib/pkgconfig/tutti.pc dist/share/tutti/LICENSE-MIT dist/share/tutti/LICENSE-APACHE

dist/lib/pkgconfig/tutti.pc: tools/packaging/tutti.pc.in Cargo.toml
	mkdir -p $(@D)
	sed 's/@VERSION@/$(VERSION)/' $< >$@

all: dist/share/modulefiles/tutti/$(VERSION)
dist/share/modulefiles/tutti/$(VERSION): tools/packaging/modulefile ; install -D -m 644 $< $@

dist/share/tutti/%: % ; install -D -m 644 $< $@

# Under sudo there is usually no cargo, and then dist/ is installed as it is.
install: $(if $(shell command -v $(CARGO)),all)
	@test -x dist/bin/mpiexec || { echo "Run make first."; exit 1; }
	umask 022 && mkdir -p "$(DESTINATION)" && cp -RP --remove-destination dist/. "$(DESTINATION)"
	find dist ! -type d -printf '%P\n' >"$(DESTINATION)/$(MANIFEST)"

uninstall:
	@test -f "$(DESTINATION)/$(MANIFEST)" || { echo "Tutti is not installed in $(DESTINATION)."; exit 1; }
	cd "$(DESTINATION)" && xargs -d '\n' rm -f <$(MANIFEST) && rm $(MANIFEST)
	cd "$(DESTINATION)" && find include/tutti lib/tutti share/tutti share/modulefiles/tutti -type d -empty -delete

package: all
	mkdir -p target
	tar -czf target/$(PACKAGE).tar.gz --owner=0 --group=0 --transform 's,^dist,$(PACKAGE),S' dist
