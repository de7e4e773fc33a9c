package openapi

import "strings"

// format is how a body is written. The order is that of preference.
type format uint8

const (
	asJSON format = iota
	asForm
	asMultipart
	asText
	asXML
	asBytes
)

const (
	jsonType      = "application/json"
	formType      = "application/x-www-form-urlencoded"
	multipartType = "multipart/form-data"
)

func essence(mediaType string) string {
	mediaType, _, _ = strings.Cut(mediaType, ";")
	return strings.ToLower(strings.TrimSpace(mediaType))
}

func formatOf(mediaType string) format {
	switch mediaType = essence(mediaType); {
	case mediaType == jsonType, mediaType == "text/json", strings.HasSuffix(mediaType, "+json"),
		strings.HasPrefix(mediaType, "application/x-amz-json"), mediaType == "*/*", mediaType == "application/*":
		return asJSON
	case mediaType == formType:
		return asForm
	case strings.HasPrefix(mediaType, "multipart/"):
		return asMultipart
	case strings.HasSuffix(mediaType, "/xml"), strings.HasSuffix(mediaType, "+xml"):
		return asXML
	case strings.HasPrefix(mediaType, "text/"):
		return asText
	}
	return asBytes
}

// bestMediaType prefers plain JSON, then the other formats in order, and an exact type to a range.
func bestMediaType(offered []string) (best string) {
	rank := func(mediaType string) int {
		switch {
		case essence(mediaType) == jsonType:
			return -1
		case strings.HasSuffix(essence(mediaType), "*"):
			return int(asBytes) + 1
		}
		return int(formatOf(mediaType))
	}
	for _, mediaType := range offered {
		if best == "" || rank(mediaType) < rank(best) {
			best = mediaType
		}
	}
	return best
}

func bestContent(content node) (mediaType string, media node) {
	var offered []string
	for mediaType := range content.Members() {
		offered = append(offered, mediaType)
	}
	mediaType = bestMediaType(offered)
	media = content.at(mediaType)
	if resolved, err := media.resolve(); err == nil {
		media = resolved
	}
	return mediaType, media
}
