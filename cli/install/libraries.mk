# The optional libraries. Each is used if it is found, and `make NAME=` leaves it out. Only its own
# sources know of it: they are compiled with -DHAVE_NAME.

# Whether a program with this header and these flags links.
can_link = $(shell echo 'int main(void) { return 0; }' | \
	$(CC) $(CPPFLAGS) -include $1 -x c - $(LDFLAGS) $2 -o /dev/null 2>/dev/null && echo yes)

STB_SOURCES := data/image/image.c data/image/stb.c
ifeq ($(origin STB),undefined)
STB := $(call can_link,stb/stb_image_write.h)
endif

PCRE2_SOURCES := data/tokenizer/pattern.c
PCRE2_LIBS := -lpcre2-8
ifeq ($(origin PCRE2),undefined)
PCRE2 := $(call can_link,pcre2.h,-DPCRE2_CODE_UNIT_WIDTH=8 $(PCRE2_LIBS))
endif

UTF8PROC_SOURCES := data/tokenizer/nfc.c
UTF8PROC_LIBS := -lutf8proc
ifeq ($(origin UTF8PROC),undefined)
UTF8PROC := $(call can_link,utf8proc.h,$(UTF8PROC_LIBS))
endif

# libcurl is loaded at its first use, so the build needs only its header.
LIBCURL_SOURCES := data/hub/http.c
LIBCURL_LIBS := -ldl
ifeq ($(origin LIBCURL),undefined)
LIBCURL := $(call can_link,curl/curl.h,$(LIBCURL_LIBS))
endif

LIBRARIES := STB PCRE2 UTF8PROC LIBCURL
LIBRARY_SOURCES := $(foreach name,$(LIBRARIES),$($(name)_SOURCES))
LIBRARIES_USED := $(foreach name,$(LIBRARIES),$(if $($(name)),$(name)))
OPTIONAL_LIBS := $(foreach name,$(LIBRARIES_USED),$($(name)_LIBS))
library_flags = $(foreach name,$(LIBRARIES_USED),$(if $(filter $($(name)_SOURCES),$1),-DHAVE_$(name)))

LIBRARIES_FOUND := stb (PNG): $(if $(STB),yes,no); PCRE2: $(if $(PCRE2),yes,no); \
	utf8proc: $(if $(UTF8PROC),yes,no); libcurl: $(if $(LIBCURL),yes,no)
