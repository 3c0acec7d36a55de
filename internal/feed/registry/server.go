package registry

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"reflect"
	"strconv"

	"github.com/twmb/franz-go/pkg/sr"
)

const largestRequest = 8 << 20

// refusal is an error in Confluent's API. Its code starts with its HTTP status.
type refusal struct {
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

var (
	noSubject     = &refusal{sr.ErrSubjectNotFound.Code, "Subject not found"}
	noVersion     = &refusal{sr.ErrVersionNotFound.Code, "Version not found"}
	noSchema      = &refusal{sr.ErrSchemaNotFound.Code, "Schema not found"}
	invalidSchema = &refusal{sr.ErrInvalidSchema.Code, "The request has no valid schema"}
	noResource    = &refusal{http.StatusNotFound, "HTTP 404 Not Found"}
	readOnly      = &refusal{sr.ErrOperationNotPermitted.Code, "This registry is read-only: it serves the schemas of Millrace's feeds"}
)

// version is one of a subject's schemas.
type version struct {
	Subject string `json:"subject"`
	Version int    `json:"version"`
	ID      int    `json:"id"`
	Schema  string `json:"schema"`
}

// question returns an answer for JSON, which may be a *refusal.
type question func(*catalog, *http.Request) any

// Serve answers the reading requests of Confluent's API until ctx ends, and closes the listener.
func (l *Log) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{Handler: l.handler(), ReadTimeout: requestTimeout}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (l *Log) handler() http.Handler {
	mux := http.NewServeMux()
	// An id never changes its meaning, so consumers get those that are known even while Kafka is away.
	for pattern, ask := range map[string]question{
		"GET /schemas/ids/{id}":        byID(func(c *catalog, id int) any { return map[string]string{"schema": c.schemas[id]} }),
		"GET /schemas/ids/{id}/schema": byID(func(c *catalog, id int) any { return json.RawMessage(c.schemas[id]) }),
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { l.answer(w, r, ask, true) })
	}
	for pattern, ask := range map[string]question{
		"GET /schemas":                   func(c *catalog, _ *http.Request) any { return c.all() },
		"GET /schemas/ids/{id}/versions": byID(func(c *catalog, id int) any { return c.uses(id) }),
		"GET /schemas/ids/{id}/subjects": byID(func(c *catalog, id int) any {
			return each(c.uses(id), func(v sr.SubjectVersion) string { return v.Subject })
		}),
		"GET /subjects": func(c *catalog, _ *http.Request) any { return c.subjects() },
		"GET /subjects/{subject}/versions": bySubject(func(versions []version, _ *http.Request) any {
			return each(versions, func(v version) int { return v.Version })
		}),
		"GET /subjects/{subject}/versions/{version}":        byVersion(func(v version) any { return v }),
		"GET /subjects/{subject}/versions/{version}/schema": byVersion(func(v version) any { return json.RawMessage(v.Schema) }),
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { l.answer(w, r, ask, false) })
	}
	mux.HandleFunc("POST /subjects/{subject}", l.lookUp)
	for pattern, answer := range map[string]any{
		"GET /{$}": struct{}{}, "GET /schemas/types": []string{"AVRO"}, "GET /contexts": []string{"."},
		"GET /config":           map[string]string{"compatibilityLevel": "NONE"},
		"GET /config/{subject}": map[string]string{"compatibilityLevel": "NONE"},
		"GET /mode":             map[string]string{"mode": "READONLY"},
		"GET /":                 noResource, "/": readOnly,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { reply(w, answer) })
	}
	return mux
}

// answer reads the topic first, unless the answer is lasting and already known.
func (l *Log) answer(w http.ResponseWriter, r *http.Request, ask question, lasting bool) {
	var answer any
	_, err := l.search(r.Context(), func(c *catalog) bool {
		answer = ask(c, r)
		_, refused := answer.(*refusal)
		return lasting && !refused
	})
	if err != nil {
		answer = &refusal{sr.ErrStoreError.Code, err.Error()}
	}
	reply(w, answer)
}

// lookUp finds a schema's version. Java's clients send the schema as their library prints it.
func (l *Log) lookUp(w http.ResponseWriter, r *http.Request) {
	var request struct{ Schema string }
	if json.NewDecoder(http.MaxBytesReader(w, r.Body, largestRequest)).Decode(&request) != nil || !json.Valid([]byte(request.Schema)) {
		reply(w, invalidSchema)
		return
	}
	wanted := normalize(request.Schema)
	l.answer(w, r, bySubject(func(versions []version, _ *http.Request) any {
		for _, v := range versions {
			if reflect.DeepEqual(normalize(v.Schema), wanted) {
				return v
			}
		}
		return noSchema
	}), true)
}

func reply(w http.ResponseWriter, answer any) {
	w.Header().Set("Content-Type", "application/vnd.schemaregistry.v1+json")
	if refused, ok := answer.(*refusal); ok {
		status := refused.Code
		if status >= 1000 {
			status /= 100
		}
		w.WriteHeader(status)
	}
	_ = json.NewEncoder(w).Encode(answer) // The client has gone.
}

func byID(answer func(c *catalog, id int) any) question {
	return func(c *catalog, r *http.Request) any {
		if id, _ := strconv.Atoi(r.PathValue("id")); c.schemas[id] != "" {
			return answer(c, id)
		}
		return noSchema
	}
}

func bySubject(answer func([]version, *http.Request) any) question {
	return func(c *catalog, r *http.Request) any {
		if versions := c.of(r.PathValue("subject")); versions != nil {
			return answer(versions, r)
		}
		return noSubject
	}
}

func byVersion(answer func(version) any) question {
	return bySubject(func(versions []version, r *http.Request) any {
		number, _ := strconv.Atoi(r.PathValue("version"))
		if number == -1 || r.PathValue("version") == "latest" {
			number = len(versions)
		}
		if number < 1 || number > len(versions) {
			return noVersion
		}
		return answer(versions[number-1])
	})
}

func each[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}
